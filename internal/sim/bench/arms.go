package bench

import "github.com/stateproxy/stateproxy/proxy"

// arm is one way to decide what the model sees. Every arm's calls go through
// the proxy, so all are counted and priced alike.
type arm struct {
	name        string
	mode        proxy.Mode
	skillSuffix string
	noRecall    bool
	keepAll     bool
	// rival, if set, picks the messages before the proxy passes them through.
	rival func(*player) policy
}

const (
	armOff    = "off"
	armStep   = "step"
	armWindow = "window"
)

var arms = []arm{
	{name: armOff, mode: proxy.ModeOff},
	{name: armStep, mode: proxy.ModeStep},
	{name: "auto", mode: proxy.ModeAuto},
	{name: "reducers", mode: proxy.ModeStep, skillSuffix: "-reducers"},
	{name: "no-recall", mode: proxy.ModeStep, noRecall: true},
	{name: armWindow, mode: proxy.ModeOff, rival: slidingWindow},
	{name: "summary", mode: proxy.ModeOff, rival: runningSummary},
	{name: "state-history", mode: proxy.ModeStep, keepAll: true},
	{name: "mask", mode: proxy.ModeOff, rival: masking},
	{name: "echo", mode: proxy.ModeOff, rival: wholeStateEcho},
}

// ArmNames lists what Settings.Arms can hold.
func ArmNames() (names []string) {
	for _, a := range arms {
		names = append(names, a.name)
	}
	return names
}

func armNamed(name string) (arm, bool) {
	for _, a := range arms {
		if a.name == name {
			return a, true
		}
	}
	return arm{}, false
}
