//go:build linux

package main

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"
)

// trips are commands sent to Redis per request. A command is one round trip,
// or less where it is pipelined.
type trips struct {
	// mean and most count those on checkpoints, in requests that ran beside no fold.
	mean float64
	most int
	// all adds the folds, the ledger's batches and the poll for pauses.
	all float64
}

// commands are what Redis received between two marks.
type commands struct{ checkpoints, leases, all int }

// monitor reads Redis's MONITOR, which is too costly to have on in the measured rounds.
type monitor struct {
	lines *bufio.Reader
	marks net.Conn
}

const mark = "overhead-mark"

// since returns the commands since it was last called.
func (m monitor) since() (c commands, err error) {
	if _, err := fmt.Fprintf(m.marks, "ECHO %s\r\n", mark); err != nil {
		return c, err
	}
	for {
		line, err := m.lines.ReadString('\n')
		source, _, _ := strings.Cut(line, "]")
		switch {
		case err != nil || strings.Contains(line, mark):
			return c, err
		case strings.HasSuffix(source, " lua"):
			continue
		case strings.Contains(line, `"stateproxy:lease:`):
			c.leases++
		case strings.Contains(line, `"stateproxy:c:`):
			c.checkpoints++
		}
		c.all++
	}
}

func (in *instance) countTrips(requests int) (t trips, err error) {
	var conns [2]net.Conn
	for i := range conns {
		if conns[i], err = net.Dial("tcp", in.redisAddress); err != nil {
			return t, err
		}
		defer conns[i].Close()
	}
	m := monitor{bufio.NewReader(conns[0]), conns[1]}
	_, err = fmt.Fprint(conns[0], "MONITOR\r\n")
	if err := errors.Join(err, conns[0].SetDeadline(time.Now().Add(patience))); err != nil {
		return t, err
	}
	if _, err := m.lines.ReadString('\n'); err != nil {
		return t, err
	}
	var plain, checkpoints, all int
	for range requests {
		c, err := in.watchRequest(m)
		if err != nil {
			return t, err
		}
		if all += c.all; c.leases == 0 {
			plain, checkpoints, t.most = plain+1, checkpoints+c.checkpoints, max(t.most, c.checkpoints)
		}
	}
	if checkpoints == 0 {
		return t, errors.New("no command on a checkpoint reached Redis; if the keys have a new prefix, teach it to this benchmark")
	}
	t.mean, t.all = float64(checkpoints)/float64(plain), float64(all)/float64(requests)
	return t, nil
}

// watchRequest makes one request. If that starts a fold, it waits for the fold too.
func (in *instance) watchRequest(m monitor) (commands, error) {
	if _, err := in.ask(in.workload.next()); err != nil {
		return commands{}, err
	}
	time.Sleep(5 * time.Millisecond) // for what follows the reply
	c, err := m.since()
	if err != nil || c.leases == 0 {
		return c, err
	}
	if err := in.process.settle(); err != nil {
		return c, err
	}
	rest, err := m.since()
	c.all += rest.all
	return c, err
}
