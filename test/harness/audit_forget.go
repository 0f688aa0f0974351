package harness

import "slices"

// ForgetRequests drops the namespace's entries that have been read from the audit log,
// so that a test of thousands of namespaces does not keep and search them all.
func (ns *Namespace) ForgetRequests() {
	audit.Lock()
	defer audit.Unlock()
	audit.requests = slices.DeleteFunc(audit.requests, func(r Request) bool { return r.Namespace == ns.Name })
}
