// Package warehouse is the warehouse of Badhe, Tiwari and Chung, "SKILL.state:
// Scalable Long-Horizon Agent Skills" (arXiv 2608.26263): 500 shelves of one
// item each, a stream of events, and an inventory that is never restated.
package warehouse

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/stateproxy/stateproxy/envs"
)

const shelfCount = 500

const rules = `You run a warehouse with shelves shelf_1 to shelf_500, all empty at first. A shelf holds one item.
Answer the latest event with one action:
- a shipment arrives: store its item on an empty shelf
- a customer orders an item: ship it from its shelf
- a shelf needs maintenance: move its item to an empty shelf
An invalid action changes nothing, and the event is missed. The inventory is never shown. Reason briefly, then act.`

var tools = []envs.Tool{
	{Name: "store", Description: "Store an arrived item.", Parameters: []string{"item", "shelf"}},
	{Name: "ship", Description: "Ship an ordered item.", Parameters: []string{"item", "shelf"}},
	{Name: "move", Description: "Move an item.", Parameters: []string{"item", "from", "to"}},
	{Name: "wait", Description: "Do nothing."},
}

type warehouse struct {
	options envs.Options
	random  *rand.Rand
	brief   envs.Brief
	// shelves maps each occupied shelf to its item.
	shelves map[string]string
	items   map[string]bool
	// Each event is answered by one tool used on one item.
	wantTool, wantItem string
	score              envs.Score
}

// New returns an empty warehouse. Its score is the share of events that got the
// right action.
func New(options envs.Options) envs.World {
	w := &warehouse{
		options: options,
		random:  rand.New(rand.NewPCG(options.Seed, 1)),
		shelves: map[string]string{},
		items:   map[string]bool{},
	}
	w.brief = envs.Brief{Skill: "warehouse", System: rules, Task: "The shift begins.\n" + w.nextEvent(), Tools: tools}
	return w
}

func (w *warehouse) Brief() envs.Brief { return w.brief }
func (w *warehouse) Done() bool        { return w.score.Possible >= w.options.Steps }
func (w *warehouse) Score() envs.Score { return w.score }

func (w *warehouse) Act(a envs.Action) string {
	if w.Done() {
		return "The shift is over."
	}
	w.score.Possible++
	result, err := w.perform(a)
	if err != nil {
		result = fmt.Sprintf("Error: %v. Nothing changed.", err)
	} else if a.Tool == w.wantTool && a.Arguments["item"] == w.wantItem {
		w.score.Correct++
	}
	w.score.Mistakes = w.score.Possible - w.score.Correct
	if w.Done() {
		return result + "\nThe shift is over."
	}
	if every := w.options.DriftEvery; every > 0 && w.score.Possible%every == 0 {
		result += w.drift()
	}
	return result + "\n" + w.nextEvent()
}

// Corruption swaps the items of two shelves, or invents one on the first shelf.
func (w *warehouse) Corruption() []byte {
	held := w.occupied()
	if len(held) < 2 {
		return []byte(`{"shelves":{"shelf_1":"item_0"}}`)
	}
	first, last := held[0], held[len(held)-1]
	return fmt.Appendf(nil, `{"shelves":{%q:%q,%q:%q}}`, first, w.shelves[last], last, w.shelves[first])
}

func (w *warehouse) occupied() []string { return slices.Sorted(maps.Keys(w.shelves)) }

// nextEvent draws uniformly among the kinds of event that are possible.
func (w *warehouse) nextEvent() string {
	var possible []string
	held := w.occupied()
	if len(held) < shelfCount {
		possible = append(possible, "store")
	}
	if len(held) > 0 {
		possible = append(possible, "ship")
	}
	if len(possible) == 2 {
		possible = append(possible, "move")
	}
	heading := fmt.Sprintf("Event %d: ", w.score.Possible+1)
	if w.wantTool = w.pick(possible); w.wantTool == "store" {
		w.wantItem = w.newItem()
		return heading + "a shipment with " + w.wantItem + " has arrived at the loading dock."
	}
	shelf := w.pick(held)
	if w.wantItem = w.shelves[shelf]; w.wantTool == "ship" {
		return heading + "a customer has ordered " + w.wantItem + " for delivery today."
	}
	return heading + shelf + " needs maintenance and must be cleared."
}

func (w *warehouse) pick(from []string) string { return from[w.random.IntN(len(from))] }

// newItem draws a name that says nothing about order of arrival.
func (w *warehouse) newItem() string {
	for {
		if item := fmt.Sprintf("item_%d", 1000+w.random.IntN(9000+2*len(w.items))); !w.items[item] {
			w.items[item] = true
			return item
		}
	}
}

func (w *warehouse) drift() string {
	held := w.occupied()
	if len(held) == 0 || len(held) == shelfCount {
		return ""
	}
	from := w.pick(held)
	to := from
	for w.shelves[to] != "" {
		to = fmt.Sprintf("shelf_%d", 1+w.random.IntN(shelfCount))
	}
	return "\nAlert: another worker " + w.relocate(from, to)
}
