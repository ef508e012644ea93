package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
)

// CheckListen refuses an address that other machines can reach, unless there
// is a token.
func CheckListen(address, token string) error {
	if _, _, err := net.SplitHostPort(address); err != nil {
		return fmt.Errorf("--admin-listen: %w; write HOST:PORT, such as 127.0.0.1:8485", err)
	}
	if token == "" && !IsLoopback(address) {
		return fmt.Errorf("--admin-listen %s would show every session's state to other machines; set --admin-token, or listen on 127.0.0.1", address)
	}
	return nil
}

// IsLoopback reports whether HOST or HOST:PORT is localhost or a loopback
// address. It resolves no name, since a name's owner can point it anywhere.
func IsLoopback(address string) bool {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
	}
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || (err == nil && ip.IsLoopback())
}

const contentPolicy = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"

// guard keeps out web pages that the operator has open: the Host check stops
// one whose name was pointed at loopback, and the origin check stops its forms.
func guard(o Options, next http.Handler) http.Handler {
	localOnly := o.Token == "" || IsLoopback(o.Listen)
	origins := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "same-origin")
		switch {
		case localOnly && !IsLoopback(r.Host):
			refuse(w, http.StatusForbidden, "this listener answers only as localhost or a loopback address")
		case origins.Check(r) != nil:
			refuse(w, http.StatusForbidden, "writes from another site are refused")
		case o.Token != "" && !hasToken(r, o.Token):
			w.Header().Set("WWW-Authenticate", `Basic realm="stateproxy", charset="UTF-8"`)
			refuse(w, http.StatusUnauthorized, "send the admin token as a bearer token, or as the password with any user name")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func hasToken(r *http.Request, token string) bool {
	_, given, _ := r.BasicAuth()
	if scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		given = bearer
	}
	// Digests have one length, so the comparison does not give the token's away.
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(token))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1
}
