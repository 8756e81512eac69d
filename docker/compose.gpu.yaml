# Goes after compose.yaml, and needs the NVIDIA Container Toolkit.
services:
  server:
    # A name of its own, or Compose would take an earlier CPU build for it.
    image: tensorwire-server-gpu
    pull_policy: build
    build: {target: gpu}
    volumes: ["kernels:/var/cache/tensorwire"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

volumes:
  kernels:
