// Package install tests the wheel and the npm package in dist/. Run it with `make test-install`.
package install
