package operator

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/stateproxy/stateproxy/baseline"
)

// passMark is the least score that is a success, where only successes are counted.
const passMark = 0.5

// Scored is the outcome with that score.
func Scored(score float64) (baseline.Outcome, error) {
	if score >= 0 && score <= 1 {
		return baseline.Outcome{Success: score >= passMark, Score: &score}, nil
	}
	return baseline.Outcome{}, fmt.Errorf("the score %v is not from 0 to 1; divide it by the highest possible score", score)
}

// ParseOutcome reads the ways in which people write success, failure and scores.
func ParseOutcome(word string) (baseline.Outcome, error) {
	plain := strings.ToLower(strings.TrimSpace(word))
	switch plain {
	case "success", "true", "yes", "y", "pass", "passed", "ok":
		return baseline.Outcome{Success: true}, nil
	case "failure", "false", "no", "n", "fail", "failed":
		return baseline.Outcome{}, nil
	}
	digits, isPercentage := strings.CutSuffix(strings.Replace(plain, ",", ".", 1), "%")
	score, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if err != nil {
		return baseline.Outcome{}, fmt.Errorf("%q is not an outcome; write success or failure (or true/false, yes/no, pass/fail), or a score from 0 to 1", word)
	}
	if isPercentage {
		score /= 100
	}
	if score == 0 || score == 1 {
		return baseline.Outcome{Success: score == 1}, nil
	}
	return Scored(score)
}
