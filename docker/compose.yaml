# The server on the CPU, with Prometheus and Grafana. Add compose.gpu.yaml for a GPU.
# Nothing here asks for a password or a token, so each port is published on loopback only.
name: tensorwire

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  server:
    <<: *confined
    build: &build {context: .., dockerfile: docker/Dockerfile, target: cpu}
    entrypoint: [tensorwire-self-signed, /var/lib/tensorwire]
    command: [--allow-unauthenticated]
    # For the `tensorwire` command, under `docker compose exec`.
    environment: {TENSORWIRE_TLS_CA: /var/lib/tensorwire/server.crt}
    volumes: ["certificate:/var/lib/tensorwire"]
    read_only: true
    ports: ["127.0.0.1:50051:50051"]
    restart: unless-stopped
    # The server ends by itself at most 2 s after its --shutdown-grace of 10.
    stop_grace_period: 15s

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped
    volumes:
      - ./monitoring/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../deploy/tensorwire/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - metrics:/prometheus

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.1
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/tensorwire.json
    volumes:
      - ./monitoring/datasources.yaml:/etc/grafana/provisioning/datasources/tensorwire.yaml:ro
      - ./monitoring/dashboards.yaml:/etc/grafana/provisioning/dashboards/tensorwire.yaml:ro
      - ../deploy/tensorwire/files/dashboard.json:/etc/grafana/dashboards/tensorwire.json:ro

  # Only on request: docker compose run --rm load --concurrency 8 --duration 5m
  load:
    <<: *confined
    profiles: [load]
    build: *build
    entrypoint: [tensorwire-load]
    environment:
      TENSORWIRE_SERVER: server:50051
      TENSORWIRE_TLS_CA: /var/lib/tensorwire/server.crt
    volumes: ["certificate:/var/lib/tensorwire:ro"]
    # Not the server's user, so that it can read the certificate and not the key.
    user: "65534:65534"
    healthcheck: {disable: true}
    read_only: true
    depends_on:
      server: {condition: service_healthy}

volumes:
  certificate:
  metrics:
