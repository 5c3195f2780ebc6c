package node

import (
	"fmt"
	"net"
	"net/netip"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
	corev1 "k8s.io/api/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
)

const serviceDomain = "svc.cluster.local"

func resolvConf(namespace string) string {
	return fmt.Sprintf("nameserver %s\nsearch %s.%s %[3]s cluster.local\noptions ndots:5\n", dnsIP, namespace, serviceDomain)
}

// serveDNS answers for Services, and says that no other name exists.
func (n *node) serveDNS() error {
	socket, err := net.ListenPacket("udp", dnsIP+":53")
	if err != nil {
		return err
	}
	go func() {
		packet := make([]byte, 4096)
		for {
			size, client, err := socket.ReadFrom(packet)
			var query dnsmessage.Message
			if err != nil || query.Unpack(packet[:size]) != nil || len(query.Questions) != 1 {
				continue
			}
			if reply, err := answer(n.services, query).Pack(); err == nil {
				_, _ = socket.WriteTo(reply, client) // The client asks again.
			}
		}
	}()
	return nil
}

func answer(services corelisters.ServiceLister, query dnsmessage.Message) *dnsmessage.Message {
	reply := &dnsmessage.Message{
		Header:    dnsmessage.Header{ID: query.ID, Response: true, Authoritative: true, RecursionAvailable: true},
		Questions: query.Questions,
	}
	question := query.Questions[0]
	address, found := resolve(services, question.Name.String())
	switch {
	case !found:
		reply.RCode = dnsmessage.RCodeNameError
	case question.Type == dnsmessage.TypeA:
		reply.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET},
			Body:   &dnsmessage.AResource{A: address.As4()},
		}}
	}
	return reply
}

func resolve(services corelisters.ServiceLister, host string) (address netip.Addr, found bool) {
	host = strings.TrimSuffix(host, ".")
	if host == gatewayHost {
		return netip.MustParseAddr(GatewayIP), true
	}
	qualified, ours := strings.CutSuffix(host, "."+serviceDomain)
	name, namespace, _ := strings.Cut(qualified, ".")
	service, err := services.Services(namespace).Get(name)
	if !ours || err != nil {
		return address, false
	}
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		return resolve(services, service.Spec.ExternalName)
	}
	address, err = netip.ParseAddr(service.Spec.ClusterIP)
	return address, err == nil
}
