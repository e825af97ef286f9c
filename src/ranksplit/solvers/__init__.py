"""One method a file: small algebra and a schedule, asking an engine for sweeps."""
