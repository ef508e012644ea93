// Package deploy tests the image, the compose file and the Helm chart. Run it
// with `make test-image` and `make test-chart`.
package deploy
