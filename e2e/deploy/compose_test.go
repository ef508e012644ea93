//go:build deploy

package deploy

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/stateproxy/stateproxy/e2e/internal/rig"
)

// Compose itself reads the file. No engine runs it: the test starts what it describes.
func TestCompose(t *testing.T) {
	requireOwnNetwork(t)
	config := exec.Command("docker-compose", "--file", filepath.Join(rig.Root, "compose.yaml"), "config", "--format", "json")
	config.Env = []string{"HOME=" + t.TempDir(), "UPSTREAM=" + rig.StartUpstream(t).URL + "/v1", "REDIS_PASSWORD=0f3a9c", "ADMIN_TOKEN=my-admin-token"}
	services := gjson.Get(rig.Run(t, config), "services")

	words := texts(services.Get("redis.command"))
	redis := exec.Command(words[0], words[1:]...)
	redis.Dir = t.TempDir()
	startRedis(t, redis)

	var env []string
	for name, value := range services.Get("stateproxy.environment").Map() {
		env = append(env, name+"="+value.Str)
	}
	rig.Ready(rig.Start(t, jail(t, t.TempDir(), texts(services.Get("@keys")), env, []string{"serve"})))
	agent := rig.NewAgent("step")
	compact(t, agent, agentsURL)
	checkStored(t, http.DefaultClient, adminURL, "my-admin-token", agent)
}
