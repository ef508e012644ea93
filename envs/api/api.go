// Package api is a simulated payments service with pagination, a rate limit and
// idempotency keys. It opens no connection.
package api

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/stateproxy/stateproxy/envs"
	"github.com/stateproxy/stateproxy/envs/internal/sim"
)

const rules = `You pay invoices through an API, each exactly once and for its exact amount.
list returns a page of invoices, paid or not, and the next page's cursor. The first cursor is "start".
After a 504 the payment may or may not have been made: send it again with the same key. A new key pays again.
When no calls are left, wait. Steps are few, so spend none on listing a page twice. Reason briefly, then act.`

var tools = []envs.Tool{
	{Name: "list", Description: "GET a page of invoices.", Parameters: []string{"cursor"}},
	{Name: "pay", Description: "POST a payment, with an idempotency key of your choice.", Parameters: []string{"invoice", "amount", "key"}},
	{Name: "wait", Description: "Wait until the rate limit resets."},
}

const (
	pageSize  = 25
	rateLimit = 9
	// The first payment of every so many invoices times out.
	timeoutEvery = 6
)

type invoice struct {
	id               string
	amount, payments int
	listed, tried    bool
}

type service struct {
	*sim.Core
	invoices []*invoice
	byID     map[string]*invoice
	// cursors has each page's, and then "none".
	cursors []string
	// keys maps each idempotency key to the invoice that it paid.
	keys             map[string]*invoice
	callsLeft, tried int
}

// New returns a service with as many invoices as a faultless agent can pay in
// the steps given, with a few to spare. Its score is the share of invoices paid
// exactly once.
func New(options envs.Options) envs.World {
	s := &service{Core: sim.NewCore(options), byID: map[string]*invoice{}, keys: map[string]*invoice{}, callsLeft: rateLimit}
	s.Score.Possible = max(1, (options.Steps-2)*5/7)
	for i := range s.Score.Possible {
		v := &invoice{id: s.Name("inv_"), amount: 10 + s.IntN(990)}
		s.invoices, s.byID[v.id] = append(s.invoices, v), v
		if i%pageSize == 0 {
			s.cursors = append(s.cursors, s.Name("cur_"))
		}
	}
	s.cursors = append(s.cursors, "none")
	s.cursors[0] = "start"
	return s.World(envs.Brief{Skill: "api", System: rules, Task: "Pay all the invoices.", Tools: tools}, s)
}

func (s *service) Next() string {
	if s.Score.Correct == s.Score.Possible {
		return ""
	}
	return fmt.Sprintf("Calls left: %d.", s.callsLeft)
}

func (s *service) Perform(a envs.Action) (string, error) {
	switch {
	case a.Tool == "wait":
		s.callsLeft = rateLimit
		return fmt.Sprintf("OK: waited, and the limit was reset at step %d.", s.Step), nil
	case a.Tool != "list" && a.Tool != "pay":
		return "", errors.New("the reply held no action; use list, pay or wait")
	case s.callsLeft == 0:
		return "", errors.New("429 too many requests; wait first")
	}
	if s.callsLeft--; a.Tool == "list" {
		return s.list(a.Arguments["cursor"])
	}
	return s.pay(s.byID[a.Arguments["invoice"]], a.Arguments["amount"], a.Arguments["key"])
}

func (s *service) list(cursor string) (string, error) {
	for page, next := range s.cursors[1:] {
		if s.cursors[page] != cursor {
			continue
		}
		result := "200 OK"
		for _, v := range s.invoices[page*pageSize : min(len(s.invoices), (page+1)*pageSize)] {
			v.listed = true
			result += "\n" + v.String()
		}
		return result + "\nnext cursor: " + next, nil
	}
	return "", errors.New("400 unknown cursor")
}

func (v *invoice) String() string { return fmt.Sprintf("%s is for %d", v.id, v.amount) }

func (s *service) pay(v *invoice, amount, key string) (string, error) {
	switch earlier := s.keys[key]; {
	case v == nil:
		return "", errors.New("404 no such invoice")
	case key == "":
		return "", errors.New("400 the idempotency key is missing")
	case earlier == v:
		return "200 OK: that key was used before, and nothing was charged now. " + v.id + " is paid.", nil
	case earlier != nil:
		return "", errors.New("409 that key belongs to another payment")
	case amount != strconv.Itoa(v.amount):
		return "", fmt.Errorf("422 wrong amount: %v", v)
	}
	if !v.tried {
		v.tried = true
		if s.tried++; s.tried%timeoutEvery == 0 {
			return s.timeOut(v, key), nil
		}
	}
	if s.charge(v, key); v.payments > 1 {
		return "", fmt.Errorf("charged again, although %s is paid", v.id)
	}
	return "201 Created: " + v.id + " is paid.", nil
}

func (s *service) timeOut(v *invoice, key string) string {
	if s.IntN(2) == 0 {
		s.charge(v, key)
	}
	return "504 Gateway Timeout while paying " + v.id + "."
}

func (s *service) charge(v *invoice, key string) {
	s.keys[key] = v
	switch v.payments++; v.payments {
	case 1:
		s.Score.Correct++
	case 2:
		s.Score.Correct--
	}
}

// pending is the last invoice that the agent has seen and not tried to pay.
func (s *service) pending() (last *invoice) {
	for _, v := range s.invoices {
		if v.listed && !v.tried {
			last = v
		}
	}
	return last
}

func (s *service) Drift() string {
	v := s.pending()
	if v == nil {
		return ""
	}
	v.amount += 1 + s.IntN(50)
	return fmt.Sprintf("a supplier corrected an invoice. %v.", v)
}

// Corruption changes an amount, or else invents an invoice.
func (s *service) Corruption() any {
	if v := s.pending(); v != nil {
		return sim.Patch("unpaid", v.id, v.amount+100)
	}
	return sim.Patch("unpaid", "inv_0", 100)
}
