package prestop

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"teardown/internal/hook"
)

// ReadSecret reads a Secret from the directory where it is mounted. It returns
// nil if there is no such directory.
func ReadSecret(dir string) (hook.Secret, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the mounted Secret: %w", err)
	}
	secret := hook.Secret{}
	for _, entry := range entries {
		if entry.IsDir() || strings.HasPrefix(entry.Name(), "..") { // the kubelet's own links
			continue
		}
		if secret[entry.Name()], err = fs.ReadFile(os.DirFS(dir), entry.Name()); err != nil {
			return nil, fmt.Errorf("reading the mounted Secret: %w", err)
		}
	}
	return secret, nil
}

// CopySelf copies the running program into dir as "teardown", for an image that has no cp.
func CopySelf(dir string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	source, err := os.Open(self) //nolint:gosec // It is this program.
	if err != nil {
		return "", err
	}
	defer func() { _ = source.Close() }()
	// An init container can run again, and a rename never leaves half a program.
	partial, err := os.CreateTemp(dir, ".teardown-*")
	if err != nil {
		return "", fmt.Errorf("%w; mount a writable volume, such as an emptyDir, at %s", err, dir)
	}
	defer func() { _ = os.Remove(partial.Name()) }()
	_, err = io.Copy(partial, source)
	// The container that runs the copy may have another user.
	if err := errors.Join(err, partial.Chmod(0o755), partial.Close()); err != nil {
		return "", err
	}
	target := filepath.Join(dir, "teardown")
	return target, os.Rename(partial.Name(), target)
}
