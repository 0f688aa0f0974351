package main

import (
	"testing"

	"teardown/config"
	"teardown/internal/state"
)

const rollsDB = "- {name: db, selector: app=db, stages: [{name: all, drain: {when: rollout, port: http, path: /a}}]}"

func rulesIn(name, labels, rules string) string {
	return `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: ` + name + `, labels: {` + labels + `}}, data: {rules: "` + rules + `"}}`
}

func TestPlanAndDoctorSayWhichRulesAreNotTheOnesWritten(t *testing.T) {
	t.Parallel()
	const label = `teardown.dev/rules: "true"`
	for want, written := range map[string]string{
		"ConfigMap mine is refused, and its last good content stays in force":     rulesIn("mine", label, "- {nam: db}"),
		"Rule db is the last good copy of ConfigMap mine, which has been deleted": "",
		"ConfigMap mine has rules that are not read":                              rulesIn("mine", "", rollsDB),
	} {
		c := newCluster(t, setOf("db"), podOf("db-0"), written)
		store := state.NewStore(c.Core().ConfigMaps("teardown-system"), "shop", "-shop")
		good := config.Source{Namespace: "shop", Name: "mine", Data: map[string]string{"rules": rollsDB}}
		if err := store.SavePolicies(t.Context(), []state.KeptPolicy{{Source: good}}); err != nil {
			t.Fatal(err)
		}
		c.run("plan statefulset/db --strict").mustEnd(1, "^Warning: "+want)
		c.run("doctor").mustEnd(1, "warning.*"+want)
	}
	newCluster(t, setOf("db"), podOf("db-0"), rulesIn("mine", label, rollsDB)).run("plan statefulset/db --strict").mustEnd(0, "!Warning")
}

func TestPlanWarnsOfARolloutStepForALiveOnDeleteSet(t *testing.T) {
	t.Parallel()
	set := `{apiVersion: apps/v1, kind: StatefulSet, metadata: {namespace: shop, name: db}, spec: {updateStrategy: {type: OnDelete}}}`
	newCluster(t, set, podOf("db-0"), rulesIn(config.PolicyName, "", rollsDB)).run("plan statefulset/db --strict").mustEnd(1, "never runs for a rollout, since under the update strategy OnDelete")
}
