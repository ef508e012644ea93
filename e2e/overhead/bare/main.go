// Command bare is the overhead benchmark's yardstick: httputil.ReverseProxy with
// keep-alive connections. It is a program of its own so that none of the
// product's packages add to its heap or its start-up.
package main

import (
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: bare LISTEN_ADDRESS UPSTREAM_ADDRESS")
	}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: os.Args[2]})
	proxy.Transport = &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}
	log.Fatal(http.ListenAndServe(os.Args[1], http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Otherwise a quick reply closes the body under the transport's last
		// read of it, which now and then breaks a stream.
		_ = http.NewResponseController(w).EnableFullDuplex()
		proxy.ServeHTTP(w, r)
	})))
}
