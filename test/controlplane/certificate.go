package controlplane

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// certificate is a cluster's only certificate: it is its own authority, every
// server presents it, and its key signs ServiceAccount tokens.
type certificate struct {
	certPEM, keyPEM   []byte
	certFile, keyFile string
}

// newCertificate makes a certificate that Kueue's rotator accepts as its own: one
// with an RSA key, the names the rotator checks, and over 90 days to run.
func newCertificate(dir, apiServerIP string) (certificate, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return certificate{}, fmt.Errorf("generate key: %w", err)
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "epilog-controlplane"},
		NotBefore:             now.Add(-time.Hour),
		NotAfter:              now.AddDate(1, 0, 0),
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		IPAddresses:           []net.IP{net.ParseIP(loopback), net.ParseIP(apiServerIP)},
		DNSNames:              []string{"localhost", "kubernetes.default.svc", "kueue-ca", kueueWebhookHost},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return certificate{}, fmt.Errorf("sign certificate: %w", err)
	}

	cert := certificate{
		certPEM:  pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		keyPEM:   pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}),
		certFile: filepath.Join(dir, corev1.TLSCertKey),
		keyFile:  filepath.Join(dir, corev1.TLSPrivateKeyKey),
	}
	return cert, errors.Join(
		os.WriteFile(cert.certFile, cert.certPEM, 0o600),
		os.WriteFile(cert.keyFile, cert.keyPEM, 0o600),
	)
}
