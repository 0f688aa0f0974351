// Package server bounds what callers can make one of the function's ports hold.
package server

import (
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	maxConnections = 512
	maxHeaderBytes = 64 << 10
	headerTimeout  = 5 * time.Second
	requestTimeout = 15 * time.Second
	idleTimeout    = 90 * time.Second
)

// New returns a server with limits on its connections, their headers and their read and write times.
func New(handler http.Handler) *http.Server {
	open := &connections{byHost: map[string]map[net.Conn]time.Time{}}
	return &http.Server{
		Handler: handler, ConnState: open.note, MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: requestTimeout, WriteTimeout: requestTimeout, IdleTimeout: idleTimeout,
	}
}

// connections makes room for a new connection by closing an old one. netutil.LimitListener
// would have it wait, and so let one slow caller shut out the probes and the API server.
type connections struct {
	mu    sync.Mutex
	count int
	// byHost has the time at which each connection last began or ended a request.
	byHost map[string]map[net.Conn]time.Time
}

func (c *connections) note(conn net.Conn, state http.ConnState) {
	host, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
	c.mu.Lock()
	defer c.mu.Unlock()
	_, known := c.byHost[host][conn]
	switch {
	case state == http.StateNew:
		if c.count >= maxConnections {
			c.evict()
		}
		if c.byHost[host] == nil {
			c.byHost[host] = map[net.Conn]time.Time{}
		}
		c.byHost[host][conn] = time.Now()
		c.count++
	case !known:
	case state == http.StateClosed || state == http.StateHijacked:
		c.forget(host, conn)
	default:
		c.byHost[host][conn] = time.Now()
	}
}

// evict closes the stalest connection of the host that has the most.
func (c *connections) evict() {
	var busiest string
	for host, open := range c.byHost {
		if len(open) > len(c.byHost[busiest]) {
			busiest = host
		}
	}
	var stalest net.Conn
	for conn, at := range c.byHost[busiest] {
		if stalest == nil || at.Before(c.byHost[busiest][stalest]) {
			stalest = conn
		}
	}
	c.forget(busiest, stalest)
	// Closing TLS in good form would wait for the peer.
	if secure, ok := stalest.(*tls.Conn); ok {
		stalest = secure.NetConn()
	}
	_ = stalest.Close()
}

func (c *connections) forget(host string, conn net.Conn) {
	delete(c.byHost[host], conn)
	if c.count--; len(c.byHost[host]) == 0 {
		delete(c.byHost, host)
	}
}
