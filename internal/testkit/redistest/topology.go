package redistest

import (
	"fmt"
	"net/url"
	"slices"
	"testing"
)

const masterName = "main"

// Sentinel is a master and its replica, watched by one sentinel.
type Sentinel struct {
	URL                      string
	Master, Replica, Watcher *Server
}

// StartSentinel returns once the sentinel could fail over.
func StartSentinel(t testing.TB) *Sentinel {
	t.Helper()
	return startSentinel(t, nil)
}

// StartSentinelTLS is StartSentinel with all that StartTLS demands, and a
// password for the sentinel.
func StartSentinelTLS(t testing.TB) *Sentinel {
	t.Helper()
	return startSentinel(t, newSecurity(t))
}

func startSentinel(t testing.TB, secure *security) *Sentinel {
	t.Helper()
	parameters := url.Values{"master_name": {masterName}}
	var replicaLogin, watcherLogin string
	if secure != nil {
		parameters.Set("sentinel_password", secure.adminPassword)
		replicaLogin = "masterauth " + secure.adminPassword
		watcherLogin = "\nsentinel auth-pass " + masterName + " " + secure.adminPassword
	}
	s := &Sentinel{Master: start(t, "repl-diskless-sync-delay 0", secure)}
	s.Replica = start(t, replicaLogin, secure, "--replicaof", "127.0.0.1", s.Master.port())
	Eventually(t, "the replica to sync", func() bool { return s.Replica.says("master_link_status:up", "INFO", "replication") })
	s.Watcher = start(t, fmt.Sprintf(`sentinel monitor %[1]s 127.0.0.1 %s 1
sentinel down-after-milliseconds %[1]s 1000
sentinel failover-timeout %[1]s 3000`, masterName, s.Master.port())+watcherLogin, secure, "--sentinel")
	Eventually(t, "the sentinel to see the replica", func() bool { return s.Watcher.says("slaves=1", "INFO", "sentinel") })
	s.URL = secure.url(s.Watcher.Addr, parameters)
	return s
}

// FailOver kills the master, and returns once the sentinel has promoted the
// replica. Writes that had not reached the replica are lost, as in production.
func (s *Sentinel) FailOver() {
	s.Master.t.Helper()
	s.Master.Kill()
	Eventually(s.Master.t, "the fail-over", func() bool {
		reply, _ := s.Watcher.try("SENTINEL", "get-master-addr-by-name", masterName)
		address, _ := reply.([]any)
		return slices.Contains(address, any(s.Replica.port()))
	})
	s.Master, s.Replica = s.Replica, s.Master
}

// Cluster is three masters that share the slots.
type Cluster struct {
	URL   string
	Nodes []*Server
}

// StartCluster returns once every node serves its slots.
func StartCluster(t testing.TB) *Cluster {
	t.Helper()
	return startCluster(t, nil)
}

// StartClusterTLS is StartCluster with all that StartTLS demands.
func StartClusterTLS(t testing.TB) *Cluster {
	t.Helper()
	return startCluster(t, newSecurity(t))
}

func startCluster(t testing.TB, secure *security) *Cluster {
	t.Helper()
	const nodes, slots = 3, 16384
	c := &Cluster{}
	for i := range nodes {
		node := start(t, "cluster-enabled yes\ncluster-port $BUS", secure)
		node.Do("CLUSTER", "ADDSLOTSRANGE", i*slots/nodes, (i+1)*slots/nodes-1)
		bus := node.Do("CONFIG", "GET", "cluster-port").([]any)[1]
		for _, earlier := range c.Nodes {
			earlier.Do("CLUSTER", "MEET", "127.0.0.1", node.port(), bus)
		}
		c.Nodes = append(c.Nodes, node)
	}
	for _, node := range c.Nodes {
		Eventually(t, "the cluster to form", func() bool { return node.says("cluster_state:ok", "CLUSTER", "INFO") })
	}
	c.URL = secure.url(c.Nodes[0].Addr, url.Values{"cluster": {"true"}, "addr": {c.Nodes[1].Addr}})
	return c
}
