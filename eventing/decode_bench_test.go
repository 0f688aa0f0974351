package eventing

import (
	"io"
	"testing"
)

// BenchmarkIrrelevantEvent is the cost of the commonest event, a status update, beside that of only reading it.
func BenchmarkIrrelevantEvent(b *testing.B) {
	r := recordedRequests(b, "ksvc-background")[1]
	b.Run("read", func(b *testing.B) {
		for b.Loop() {
			if _, err := io.Copy(io.Discard, post(r.Headers, r.Body).Body); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("decode", func(b *testing.B) {
		for b.Loop() {
			if namespace, err := NamespaceOf(decoded(b, post(r.Headers, r.Body))); namespace != "" || err != nil {
				b.Fatal(namespace, err)
			}
		}
	})
}
