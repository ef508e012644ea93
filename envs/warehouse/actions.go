package warehouse

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"

	"github.com/stateproxy/stateproxy/envs"
)

// The warehouse-reducers skill and the scripted model read the wording of these
// results. No error repeats an argument, so an agent cannot forge a result.
func (w *warehouse) perform(a envs.Action) (string, error) {
	item, shelf := a.Arguments["item"], a.Arguments["shelf"]
	switch a.Tool {
	case "store":
		if w.wantTool != "store" || item != w.wantItem {
			return "", errors.New("that item is not at the dock")
		}
		if err := w.expect(shelf, ""); err != nil {
			return "", err
		}
		w.shelves[shelf] = item
		return fmt.Sprintf("OK: stored the shipment. %s now holds %s.", shelf, item), nil
	case "ship":
		if err := w.expectItem(shelf, item); err != nil {
			return "", err
		}
		delete(w.shelves, shelf)
		return fmt.Sprintf("OK: shipped %s. %s is now empty.", item, shelf), nil
	case "move":
		from, to := a.Arguments["from"], a.Arguments["to"]
		if err := w.expectItem(from, item); err != nil {
			return "", err
		}
		if err := w.expect(to, ""); err != nil {
			return "", err
		}
		return "OK: " + w.relocate(from, to), nil
	case "wait":
		return "OK: waited.", nil
	}
	return "", errors.New("the reply held no action; use store, ship, move or wait")
}

func (w *warehouse) relocate(from, to string) string {
	w.shelves[to] = w.shelves[from]
	delete(w.shelves, from)
	return fmt.Sprintf("moved an item. %s is now empty. %s now holds %s.", from, to, w.shelves[to])
}

func (w *warehouse) expectItem(shelf, item string) error {
	if item == "" {
		return errors.New("no item was named")
	}
	return w.expect(shelf, item)
}

var shelfName = regexp.MustCompile(`^shelf_([1-9]\d{0,2})$`)

// expect says what a shelf holds if that is not item, where "" is nothing.
func (w *warehouse) expect(shelf, item string) error {
	number, _ := strconv.Atoi(shelfName.ReplaceAllString(shelf, "$1"))
	switch held := w.shelves[shelf]; {
	case !shelfName.MatchString(shelf) || number > shelfCount:
		return fmt.Errorf("no such shelf; they are shelf_1 to shelf_%d", shelfCount)
	case held == item:
		return nil
	case held == "":
		return fmt.Errorf("%s is empty", shelf)
	default:
		return fmt.Errorf("%s holds %s", shelf, held)
	}
}
