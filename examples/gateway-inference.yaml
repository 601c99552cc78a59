# Before vLLM, or another server of OpenAI's API, on each of five machines.
# Set FLEETHEALTH_TOKEN to one from: fleethealth token create --role viewer --owner gateway
# and FLEETHEALTH_PIN as this prints it: fleethealth token join
listen: 127.0.0.1:8000
metrics: 127.0.0.1:8001
server: https://control-1:7410
upstreams:
  - { url: 'http://{machine}:8000', machine: 'thor-[1-5]' }
  - { url: 'http://burst:8000', elastic: true }

# What one engine runs at once (vLLM's --max-num-seqs), so that requests wait here, where priority counts.
concurrency: 64
shedAfter: 10s

# A completion that is not streamed is silent until it is whole.
timeout: 10m
idleTimeout: 2m
bodyLimit: 32MiB

# A completion changes nothing on the server, so POST is safe to repeat.
retry: { budget: 10%, attempts: 3, methods: [GET, HEAD, POST] }

# Only where clients stream. Set it a little over the usual worst time to the first token.
hedge: { budget: 5%, after: 5s }
