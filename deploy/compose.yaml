# KFC on one host. Run deploy/make-secrets first; docs/deployment.md has the rest.
name: kfc

x-container: &container
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-settings: &settings
  KFC_NATS_URL: tls://nats:4222
  KFC_NATS_CA: /run/secrets/ca.crt
  KFC_HEALTH_ADDRESS: "8081"
  KFC_MODEL: ${KFC_MODEL:-}
  KFC_MODEL_PROTOCOL: ${KFC_MODEL_PROTOCOL:-}
  KFC_MODEL_FIELDS: ${KFC_MODEL_FIELDS:-}
  KFC_REASONING_EFFORT: ${KFC_REASONING_EFFORT:-}
  OPENAI_BASE_URL: ${OPENAI_BASE_URL:-}
  OTEL_EXPORTER_OTLP_ENDPOINT: ${OTEL_EXPORTER_OTLP_ENDPOINT:-}

x-service: &service
  <<: *container
  image: kfc:0.1.0
  pull_policy: never
  environment: *settings
  secrets: [ca.crt]
  tmpfs: [/tmp]
  depends_on:
    provision: {condition: service_completed_successfully}
  stop_grace_period: 15m
  healthcheck:
    test: [CMD, busybox, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:8081/readyz"]
    start_period: 1m

# bubblewrap makes namespaces and mounts, and among them a new /proc.
x-bubblewrap: &bubblewrap
  <<: *service
  security_opt: ["no-new-privileges:true", seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]

services:
  nats:
    <<: *container
    image: nats:2.10.27-alpine
    command: [--config, /etc/nats/nats.conf]
    env_file: [secrets/passwords.env]
    secrets: [tls.crt, tls.key]
    ports: ["${LISTEN:-127.0.0.1}:4222:4222"]
    volumes:
      - ./nats.conf:/etc/nats/nats.conf:ro
      - ./k8s/core/config/accounts.conf:/etc/nats/accounts.conf:ro
      - log:/data
    stop_grace_period: 1m
    healthcheck:
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 5s
      start_period: 10m

  provision:
    <<: *service
    build: ..
    pull_policy: build
    command: [provision]
    env_file: [secrets/admin.env]
    restart: "no"
    depends_on:
      nats: {condition: service_healthy}
    healthcheck: {disable: true}
    volumes: ["provision:/var/lib/kfc"]

  agent:
    <<: *service
    command: [serve, agent]
    env_file: [secrets/agent.env, secrets/model.env]
    volumes: ["agent:/var/lib/kfc"]

  # Replicas share the volume, and with it their base builds.
  validator:
    <<: *bubblewrap
    command: [serve, validator]
    env_file: [secrets/validator.env]
    volumes: ["validator:/var/lib/kfc"]
    stop_grace_period: 4h
    cpus: ${VALIDATOR_CPUS:-0}
    mem_limit: ${VALIDATOR_MEMORY:-0}

  sandbox:
    <<: *bubblewrap
    command: [serve, sandbox]
    env_file: [secrets/sandbox.env]
    volumes: ["sandbox:/var/lib/kfc"]

  trace:
    <<: *service
    command: [serve, trace]
    env_file: [secrets/trace.env]
    volumes: ["trace:/var/lib/kfc"]

  # The history is an SQLite file in this volume.
  planner:
    <<: *service
    command: [serve, planner]
    env_file: [secrets/planner.env, secrets/model.env]
    volumes: ["planner:/var/lib/kfc"]

  memory:
    <<: *service
    command: [serve, memory]
    env_file: [secrets/memory.env, secrets/model.env]
    volumes: ["memory:/var/lib/kfc"]

  # It starts jobs and spends money, so it needs `--profile scraper`.
  scraper:
    <<: *service
    profiles: [scraper]
    command: [serve, scraper]
    env_file: [secrets/scraper.env]
    volumes: ["scraper:/var/lib/kfc"]

  dashboard:
    <<: *service
    command: [dashboard, --host, 0.0.0.0, --port, "8080"]
    env_file: [secrets/dashboard.env, secrets/dashboard-token.env]
    ports: ["${LISTEN:-127.0.0.1}:8080:8080"]
    volumes: ["dashboard:/var/lib/kfc"]
    healthcheck:
      test: [CMD, busybox, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:8080/healthz"]
      start_period: 1m

secrets:
  ca.crt: {file: secrets/ca.crt}
  tls.crt: {file: secrets/tls.crt}
  tls.key: {file: secrets/tls.key}

volumes:
  log:
  provision:
  agent:
  validator:
  sandbox:
  trace:
  planner:
  memory:
  scraper:
  dashboard:
