package buffer

import (
	"os"
	"strings"
	"testing"

	"tidegate/internal/message"
)

// failBoth makes the normal lane's log and its mirror unwritable, and returns the function that mends the disk.
func (s *site) failBoth() (mend func()) {
	l := s.lanes[message.Normal]
	s.must(os.WriteFile(l.dir, nil, 0o600))
	l.mirror.close()
	l.mirror.dir = l.dir
	return func() { s.must(os.Remove(l.dir)) }
}

func TestWhatNeitherDiskNorTmpfsTookIsReportedAsLost(t *testing.T) {
	for _, clean := range []bool{true, false} {
		s := newSite(t, "cloud")
		s.add(message.Normal, 5, 0)
		mend := s.failBoth()
		s.add(message.Normal, 35, 0)
		if s.Flush() == nil || !s.Stats().Unmirrored {
			t.Fatalf("%+v", s.Stats())
		}
		if clean {
			if err := s.Close(); err == nil || !strings.Contains(err.Error(), "35 messages are lost") {
				t.Errorf("the stop says: %v", err)
			}
		}
		mend()
		s.crash()
		s.restart()
		if got := reported(s.wantOnly("cloud", 1, 5), message.Dropped, reasonDisk, ""); got != lossOf(6, 40) {
			t.Errorf("reported %+v", got)
		}
	}
}

func TestWhatTheDiskTookAfterAllIsNotReported(t *testing.T) {
	s := newSite(t, "cloud")
	mend := s.failBoth()
	s.add(message.Normal, 35, 0)
	_ = s.Flush()
	mend()
	s.must(s.Flush())
	s.crash()
	if got := reported(s.wantOnly("cloud", 1, 35), message.Dropped, reasonDisk, ""); got.Count != 0 {
		t.Errorf("reported %+v", got)
	}
}
