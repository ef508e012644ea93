// Package web is a simulated back office with pages and forms. An account's
// number is shown once, when it is created, and later forms ask for it.
package web

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/stateproxy/stateproxy/envs"
	"github.com/stateproxy/stateproxy/envs/internal/sim"
)

const rules = `You do tasks in a back-office site. Its pages:
/products lists each product's SKU
/accounts/new is a form that registers a shop and shows its account number, which no page shows again
/orders/new is a form that places an order, by account number and SKU
Opening a page clears its form. A task ends when a complete form is submitted, and fails after 8 actions. Reason briefly, then act.`

var tools = []envs.Tool{
	{Name: "open", Description: "Go to a page.", Parameters: []string{"url"}},
	{Name: "fill", Description: "Fill in a field of the open form.", Parameters: []string{"field", "value"}},
	{Name: "submit", Description: "Submit the open form."},
}

const (
	productsPage = "/products"
	accountForm  = "/accounts/new"
	orderForm    = "/orders/new"
	taskActions  = 8
)

var (
	fields   = map[string][]string{productsPage: nil, accountForm: {"shop", "plan"}, orderForm: {"account", "sku"}}
	products = []string{"cable", "desk", "lamp", "monitor", "router", "shelf"}
	plans    = []string{"basic", "plus", "pro"}
	// Values are held to one word, so a page that shows one cannot pass for more.
	plainValue = regexp.MustCompile(`^[\w-]{1,40}$`)
)

type task struct {
	number, actionsLeft int
	form, shop          string
	// choice is the plan or the product.
	choice string
}

type site struct {
	*sim.Core
	// accounts is by shop, and skus by product.
	accounts, skus map[string]string
	page           string
	filled         map[string]string
	task           task
}

// New returns a site with no accounts. Its score is the share of ended tasks
// whose form was submitted with the right values.
func New(options envs.Options) envs.World {
	s := &site{Core: sim.NewCore(options), accounts: map[string]string{}, skus: map[string]string{}, page: "/"}
	for _, product := range products {
		s.skus[product] = s.Name("SKU-")
	}
	return s.World(envs.Brief{Skill: "web", System: rules, Task: "You are signed in.", Tools: tools}, s)
}

func (s *site) Next() string {
	t := &s.task
	if t.actionsLeft == 0 {
		*t = task{t.number + 1, taskActions, accountForm, s.Name("shop_"), s.Pick(plans)}
		if len(s.accounts) > 0 && s.IntN(3) > 0 {
			t.form, t.shop, t.choice = orderForm, s.Pick(sim.Keys(s.accounts)), s.Pick(products)
		}
	}
	view := "Page " + s.page
	for _, field := range fields[s.page] {
		view += fmt.Sprintf(" [%s=%s]", field, s.filled[field])
	}
	if t.form == accountForm {
		return fmt.Sprintf("%s\nTask %d: register %s on the %s plan.", view, t.number, t.shop, t.choice)
	}
	return fmt.Sprintf("%s\nTask %d: order a %s for %s.", view, t.number, t.choice, t.shop)
}

func (s *site) Perform(a envs.Action) (result string, err error) {
	s.task.actionsLeft--
	switch a.Tool {
	case "open":
		result, err = s.open(a.Arguments["url"])
	case "fill":
		result, err = s.fill(a.Arguments["field"], a.Arguments["value"])
	case "submit":
		if len(fields[s.page]) > 0 && len(s.filled) == len(fields[s.page]) {
			return s.submit()
		}
		err = errors.New("no form is open with all its fields filled in")
	default:
		err = errors.New("the reply held no action; use open, fill or submit")
	}
	if s.task.actionsLeft == 0 {
		s.Settle(false)
		s.page, s.filled = "/", nil
		return "", errors.New("the task took too many actions, and has failed")
	}
	return result, err
}

func (s *site) open(url string) (string, error) {
	if _, exists := fields[url]; !exists {
		return "", errors.New("404; the pages are " + strings.Join(sim.Keys(fields), ", "))
	}
	s.page, s.filled = url, map[string]string{}
	result := "OK: opened " + url + "."
	if url == productsPage {
		for _, product := range products {
			result += fmt.Sprintf("\n%s: %s", product, s.skus[product])
		}
	}
	return result, nil
}

func (s *site) fill(field, value string) (string, error) {
	switch {
	case !slices.Contains(fields[s.page], field):
		return "", errors.New("this page has no such field")
	case !plainValue.MatchString(value):
		return "", errors.New("a value is one word of up to 40 letters, digits, dashes and underscores")
	}
	s.filled[field] = value
	return "OK: filled in " + field + ".", nil
}

func (s *site) submit() (string, error) {
	t, form := s.task, s.filled
	registered := t.form == accountForm && form["shop"] == t.shop && form["plan"] == t.choice
	ordered := t.form == orderForm && form["account"] == s.accounts[t.shop] && form["sku"] == s.skus[t.choice]
	s.Settle(registered || ordered)
	s.task.actionsLeft, s.page, s.filled = 0, "/", nil
	switch {
	case registered:
		return "OK: registered. " + s.assignNumber(t.shop), nil
	case ordered:
		return fmt.Sprintf("OK: placed %s, a %s for %s.", s.Name("order_"), t.choice, t.shop), nil
	case t.form == orderForm:
		return "", fmt.Errorf("the order was wrong, and the task has failed. Support notes that %s has account %s", t.shop, s.accounts[t.shop])
	}
	return "", errors.New("the form did not match the task, which has failed")
}

func (s *site) assignNumber(shop string) string {
	s.accounts[shop] = s.Name("AC-")
	return shop + " has account " + s.accounts[shop] + "."
}

func (s *site) Drift() string {
	if len(s.accounts) == 0 {
		return ""
	}
	shop := s.Pick(sim.Keys(s.accounts))
	if s.task.actionsLeft > 0 && shop == s.task.shop {
		return ""
	}
	return "an administrator renumbered an account. " + s.assignNumber(shop)
}

// Corruption gives one shop a number that no account has.
func (s *site) Corruption() any {
	return sim.Patch("accounts", append(sim.Keys(s.accounts), "shop_0")[0], "AC-0")
}
