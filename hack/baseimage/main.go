// Command baseimage runs ko on a base image that needs no registry:
//
//	baseimage ko build ...
//
// ko can only pull its base, so this serves one on loopback for as long as ko
// runs. The image holds this machine's CA certificates and nothing else.
package main

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
)

const certificates = "/etc/ssl/certs/ca-certificates.crt"

var architectures = []string{"amd64", "arm64", "ppc64le", "s390x"}

func main() {
	log.SetFlags(0)
	if err := run(os.Args[1:]); err != nil {
		log.Fatal("baseimage: ", err)
	}
}

func run(command []string) error {
	if len(command) == 0 {
		return errors.New("name the command to run")
	}
	bundle, err := os.ReadFile(cmp.Or(os.Getenv("SSL_CERT_FILE"), certificates))
	if err != nil {
		return fmt.Errorf("%w; set SSL_CERT_FILE to the CA certificates that the images should trust", err)
	}
	layer, err := layerWith(bundle)
	if err != nil {
		return fmt.Errorf("writing the layer: %w", err)
	}
	server := httptest.NewServer(newRegistry(layer))
	defer server.Close()

	cmd := exec.CommandContext(context.Background(), command[0], command[1:]...)
	cmd.Env = append(os.Environ(), "KO_DEFAULTBASEIMAGE="+server.Listener.Addr().String()+"/base")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

func layerWith(bundle []byte) ([]byte, error) {
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	var errs []error
	for _, directory := range []string{"etc/", "etc/ssl/", "etc/ssl/certs/"} {
		errs = append(errs, archive.WriteHeader(&tar.Header{Name: directory, Mode: 0o755}))
	}
	errs = append(errs, archive.WriteHeader(&tar.Header{Name: certificates[1:], Mode: 0o644, Size: int64(len(bundle))}))
	_, err := archive.Write(bundle)
	err = errors.Join(append(errs, err, archive.Close())...)
	return layer.Bytes(), err
}

type blob struct {
	mediaType string
	content   []byte
}

// registry is the read-only part of the OCI distribution API, by tag or digest.
type registry map[string]blob

func newRegistry(layer []byte) registry {
	const index = "application/vnd.oci.image.index.v1+json"
	r := registry{"v2": {}}
	files := r.add("application/vnd.oci.image.layer.v1.tar", layer)
	var images []descriptor
	for _, architecture := range architectures {
		config := r.add("application/vnd.oci.image.config.v1+json", fmt.Appendf(nil,
			`{"os":"linux","architecture":%q,"config":{"User":"65532"},"history":[{}],"rootfs":{"type":"layers","diff_ids":[%q]}}`,
			architecture, files.Digest))
		const manifest = "application/vnd.oci.image.manifest.v1+json"
		image := r.add(manifest, document{MediaType: manifest, Config: &config, Layers: []descriptor{files}}.encode())
		image.Platform = map[string]string{"os": "linux", "architecture": architecture}
		images = append(images, image)
	}
	r["latest"] = r[r.add(index, document{MediaType: index, Manifests: images}.encode()).Digest]
	return r
}

func (r registry) add(mediaType string, content []byte) descriptor {
	digest := digestOf(content)
	r[digest] = blob{mediaType, content}
	return descriptor{MediaType: mediaType, Digest: digest, Size: len(content)}
}

func (r registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	found, ok := r[path.Base(request.URL.Path)]
	if !ok {
		http.NotFound(w, request)
		return
	}
	w.Header().Set("Content-Type", found.mediaType)
	w.Header().Set("Content-Length", fmt.Sprint(len(found.content)))
	w.Header().Set("Docker-Content-Digest", digestOf(found.content))
	_, _ = w.Write(found.content)
}

func digestOf(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }

type descriptor struct {
	MediaType string            `json:"mediaType"`
	Digest    string            `json:"digest"`
	Size      int               `json:"size"`
	Platform  map[string]string `json:"platform,omitempty"`
}

// document is an image manifest or an index.
type document struct {
	SchemaVersion int          `json:"schemaVersion"`
	MediaType     string       `json:"mediaType"`
	Config        *descriptor  `json:"config,omitempty"`
	Layers        []descriptor `json:"layers,omitempty"`
	Manifests     []descriptor `json:"manifests,omitempty"`
}

func (d document) encode() []byte {
	d.SchemaVersion = 2
	encoded, _ := json.Marshal(d) //nolint:errchkjson // strings and numbers always encode
	return encoded
}
