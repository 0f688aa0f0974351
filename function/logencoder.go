package function

import (
	"go.uber.org/zap"
	"go.uber.org/zap/buffer"
	"go.uber.org/zap/zapcore"

	"teardown/internal/printable"
)

func init() {
	// The only error is for a name that is taken.
	_ = zap.RegisterEncoder("printable-json", func(config zapcore.EncoderConfig) (zapcore.Encoder, error) {
		return printableEncoder{zapcore.NewJSONEncoder(config)}, nil
	})
}

// printableEncoder keeps a tenant's text from acting on the terminal that shows the log.
type printableEncoder struct{ zapcore.Encoder }

func (e printableEncoder) Clone() zapcore.Encoder { return printableEncoder{e.Encoder.Clone()} }

func (e printableEncoder) EncodeEntry(entry zapcore.Entry, fields []zapcore.Field) (*buffer.Buffer, error) {
	line, err := e.Encoder.EncodeEntry(entry, fields)
	if err != nil {
		return nil, err
	}
	safe := printable.JSON(line.Bytes())
	line.Reset()
	line.AppendBytes(safe)
	return line, nil
}
