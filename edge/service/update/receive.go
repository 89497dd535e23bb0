package update

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"tidegate/edge/command"
	"tidegate/edge/service/update/release"
	"tidegate/internal/state"
)

// receive takes a package from the command line, as the body of a request whose `options` are JSON.
// The service cannot open the user's file itself. The answer is the Status once the install is over.
func (u *updater) receive(w http.ResponseWriter, r *http.Request) {
	var options Options
	err := json.Unmarshal([]byte(r.FormValue("options")), &options)
	if err == nil {
		err = u.installFrom(w, r, options)
	}
	if err != nil {
		_, _ = io.Copy(io.Discard, io.LimitReader(r.Body, release.MaxSize)) // or the sender would see only a broken pipe
		http.Error(w, clip(err.Error()), http.StatusUnprocessableEntity)
		return
	}
	_ = json.NewEncoder(w).Encode(u.currentStatus())
}

func (u *updater) installFrom(w http.ResponseWriter, r *http.Request, options Options) error {
	j, err := u.newJob(request{Options: options}, command.Local)
	if err != nil {
		return err
	}
	done := make(chan error, 1)
	err = u.submit(r.Context(), j.Request, func(ctx context.Context) {
		u.setStatus(Status{State: Checking})
		stop := context.AfterFunc(ctx, func() { _ = http.NewResponseController(w).SetReadDeadline(time.Now()) })
		err := u.store(r.Body)
		stop()
		if err == nil {
			err = u.install(ctx, j)
		}
		if err != nil {
			u.fail(j, err)
		}
		done <- err
	})
	if err != nil {
		return err
	}
	if err := <-done; !errors.Is(err, errRunning) {
		return err
	}
	return nil
}

func (u *updater) store(body io.Reader) error {
	u.removeDownload()
	if err := state.MakeDir(string(u.dir.Dir)); err != nil {
		return err
	}
	file, err := os.OpenFile(u.dir.File(downloadFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = u.copyWithinRoom(file, body, 0)
	return err
}

// copyWithinRoom appends to a file that holds so many bytes already.
func (u *updater) copyWithinRoom(file *os.File, body io.Reader, held int64) (int64, error) {
	room := u.room()
	limit := max(0, min(room, release.MaxSize-held))
	n, err := io.Copy(&syncedFile{file: file}, io.LimitReader(body, limit+1))
	switch {
	case n <= limit:
		return n, err
	case limit < release.MaxSize-held:
		return n, final{noRoom(room)}
	default:
		return n, final{release.ErrTooLarge}
	}
}
