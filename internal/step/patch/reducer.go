package patch

import (
	"fmt"
	"regexp"

	"github.com/stateproxy/stateproxy/baseline"
)

// failedExpression takes from a violation what failed, and where. The rest is
// jq's error, which may quote a tool's result and so stays out of logs.
var failedExpression = regexp.MustCompile(`^.*? failed on exchange \d+`)

// ReducerError names the part of a skill that had change rejected.
func ReducerError(change *baseline.Change) error {
	const advice = "the fault is the skill's, and the session's log has the details"
	for _, violation := range change.Violations {
		if what := failedExpression.FindString(violation); what != "" {
			return fmt.Errorf("%s; %s", what, advice)
		}
	}
	return fmt.Errorf("the reducers gave an invalid state (%s); %s", change.Fault, advice)
}
