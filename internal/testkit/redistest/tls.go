package redistest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"maps"
	"net"
	"net/url"
	"testing"
	"time"
)

// ACL is all that the store's user needs.
const ACL = "~stateproxy:* +@read +@write +@scripting +@connection -@dangerous +time +cluster|slots"

// Password is that of the user in StartTLS's URL. It needs escaping there.
const Password = "p@ss/w:rd?7f3a"

// StartTLS runs a server with a certificate from a private authority. It asks
// for a client's certificate too, and its URL logs in as a user bound by ACL.
func StartTLS(t testing.TB) *Server {
	t.Helper()
	return start(t, "", newSecurity(t))
}

// security is what the servers of one set share. Nil stands for none.
type security struct {
	config        string
	client        *tls.Config
	adminPassword string
	// files are the parameters of a URL that name the certificates.
	files url.Values
}

// url is the address of a store at addr, with further parameters.
func (s *security) url(addr string, parameters url.Values) string {
	u := url.URL{Scheme: "redis", Host: addr}
	query := url.Values{}
	maps.Copy(query, parameters)
	if s != nil {
		u.Scheme, u.User = "rediss", url.UserPassword("stateproxy", Password)
		maps.Copy(query, s.files)
	}
	u.RawQuery = query.Encode()
	return u.String()
}

func newSecurity(t testing.TB) *security {
	t.Helper()
	dir := t.TempDir()
	authority := issue(t, &x509.Certificate{
		Subject: pkix.Name{CommonName: "test authority"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
	leaf := issue(t, &x509.Certificate{
		Subject: pkix.Name{CommonName: "loopback"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}, authority)
	key, err := x509.MarshalPKCS8PrivateKey(leaf.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	writePEM := func(name, kind string, der []byte) string {
		return writeFile(t, dir, name, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	caFile := writePEM("ca.pem", "CERTIFICATE", authority.Leaf.Raw)
	certFile := writePEM("cert.pem", "CERTIFICATE", leaf.Leaf.Raw)
	keyFile := writePEM("key.pem", "PRIVATE KEY", key)

	client := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{*leaf}, MinVersion: tls.VersionTLS12}
	client.RootCAs.AddCert(authority.Leaf)
	adminPassword := rand.Text()
	return &security{
		config: fmt.Sprintf("tls-ca-cert-file %q\ntls-cert-file %q\ntls-key-file %q\ntls-replication yes\ntls-cluster yes\nrequirepass %s",
			caFile, certFile, keyFile, adminPassword),
		client: client, adminPassword: adminPassword,
		files: url.Values{"ca_file": {caFile}, "cert_file": {certFile}, "key_file": {keyFile}},
	}
}

// issue signs template with issuer, or with its own key if that is nil.
func issue(t testing.TB, template *x509.Certificate, issuer *tls.Certificate) *tls.Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := x509.ParseCertificate(der)
	if err != nil {
		t.Fatal(err)
	}
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: parsed}
}
