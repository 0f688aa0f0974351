package planner_test

import (
	"strings"
	"testing"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

func TestATeardownNamesWhatWasDeleted(t *testing.T) {
	for want, deleted := range map[string][]string{"Deployment web": {"web", "web-7d4b"}, "ReplicaSet web-7d4b": {"web-7d4b"}} {
		t.Run(want, func(t *testing.T) {
			s := newScene(t, nil)
			set := s.add(ownership.ReplicaSet, "web-7d4b", nil, s.add(ownership.Deployment, "web", nil))
			s.add(ownership.Pod, "web-7d4b-x", keys{"pod-template-hash": "7d4b"}, set)
			s.remove(deleted...)

			s.reconcile("web-7d4b-x")

			s.mentions(s.told(planner.TeardownStarted, strings.Fields(want)[1]), "Tearing down "+want+":")
		})
	}
}

// waits returns what the last plan's Held events say that each pod waits for.
func (s *scene) waits() keys {
	waits := keys{}
	for _, e := range s.last.Events {
		if _, what, _ := strings.Cut(e.Message, " It now waits for "); e.Reason == planner.Held {
			waits[e.Object.Name] = what
		}
	}
	return waits
}

func TestAHeldPodSaysWhatItWaitsForNow(t *testing.T) {
	s := newScene(t, keys{string(config.KeyRules): `
- name: db
  selector: app
  stages:
    - {name: data, selector: app=db, order: reverse-ordinal, batch: 1, drain: {port: http, path: /drain}}
    - {name: boss, selector: app=boss}`})
	s.statefulSet("db", keys{"app": "db"}, 0, 1)
	s.statefulSet("boss", keys{"app": "boss"}, 0)
	s.remove("db", "boss")
	mustWaitFor := func(want keys) {
		t.Helper()
		for pod, what := range want {
			if got := s.waits()[pod]; got != what {
				t.Errorf("%s waits for %q, want %q", pod, got, what)
			}
		}
	}

	s.reconcile("drain db-1")
	mustWaitFor(keys{"db-1": "its drain hook.", "db-0": "pod db-1 to be gone.", "boss-0": "stage data to complete."})
	s.Hooks[s.objects["db-1"].UID] = planner.HookResult{Drained: true}
	s.reconcile("db-1")
	s.remove("db-1")
	s.reconcile("drain db-0")
	mustWaitFor(keys{"db-0": "its drain hook.", "boss-0": "stage data to complete."})
	s.told(planner.Held, "db-1", "db-0", "boss-0", "db-0")
}

func TestATenantsReleaseIsNoLostRace(t *testing.T) {
	for name, seen := range map[string]bool{"in mid-teardown": true, "while the function was down": false} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, nil)
			s.statefulSet("db", nil, 0, 1, 2)
			s.statefulSet("bystander", nil, 0)
			s.remove("db")
			held := []string{"db-0", "db-1", "db-2"}
			if seen {
				s.reconcile("db-2")
				held = held[:2]
			}
			for _, name := range held {
				s.objects[name].Released = true
			}
			s.deleteByHand(held...)

			s.reconcile()
			s.remove("db-0", "db-1", "db-2")

			s.over(planner.ReleasedOutcome, "bystander", "bystander-0")
			s.told(planner.Released, "db")
			s.told(planner.LostRace)
			s.told(planner.AlreadyTerminating)
		})
	}
}
