// Package deploy holds the Helm chart, the manifests rendered from it, and their tests.
package deploy
