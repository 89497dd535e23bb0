package update

import (
	"context"
	"encoding/json"
	"testing"

	"tidegate/edge/command"
)

func TestCancelSaysCancelledOnlyIfTheUpdateGoesNoFurther(t *testing.T) {
	for _, state := range []string{Checking, OnTrial} {
		_, cancel := context.WithCancelCause(t.Context())
		defer cancel(nil)
		u := &updater{status: Status{State: state}}
		askToCancel := func() string {
			result, _ := u.cancelMethod(t.Context(), &command.Call{})
			answer, _ := json.Marshal(result)
			return string(answer)
		}

		// The task's context ends only once the answer has been sent, which here is never.
		u.setCancel(cancel)
		if answer := askToCancel(); answer != `{"cancelled":true}` || u.endCancelling() == nil {
			t.Errorf("while %s, the update goes on after the answer %s", state, answer)
		}

		u.setCancel(cancel)
		if err := u.endCancelling(); err != nil {
			t.Errorf("the next update is ended too: %v", err)
		}
		if answer := askToCancel(); answer != `{"cancelled":false}` {
			t.Errorf("past its last moment while %s, the answer is %s", state, answer)
		}
	}
}
