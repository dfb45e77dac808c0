# OPENAI_API_KEY=... docker compose up
services:
  # Owns the network namespace, which so outlasts a restart of the sidecar. Publish ports here.
  pause:
    image: ${WORKLOAD_IMAGE:-python:3.12-slim}
    entrypoint: [sleep, infinity]
    init: true
    # On a Compose network, Docker's own resolver would stand between keyweir and the host's.
    network_mode: bridge
    cap_drop: [ALL]

  keyweir:
    image: keyweir:latest
    command: [sidecar, --file, /etc/keyweir/Sandboxfile, --export, /keyweir, --audit, "-"]
    network_mode: service:pause
    # After a restart of pause it fails, and so follows into the new namespace.
    restart: on-failure
    cap_drop: [ALL]
    cap_add: [NET_ADMIN]
    security_opt: ["no-new-privileges:true"]
    read_only: true
    environment: [OPENAI_API_KEY]
    volumes:
      - ./Sandboxfile:/etc/keyweir/Sandboxfile:ro
      - export:/keyweir
      - state:/var/lib/keyweir
    healthcheck:
      test: [CMD, keyweir, ready]
      interval: 2s

  workload:
    image: ${WORKLOAD_IMAGE:-python:3.12-slim}
    # Waits for the gate in its own namespace, since `restart` ignores depends_on. Then it gives the
    # command its placeholders and the CA.
    entrypoint: [sh, /keyweir/start]
    command: [sleep, infinity]
    init: true
    network_mode: service:pause
    # With NET_RAW, which Docker grants by default, a workload can read the sidecar's traffic.
    cap_drop: [NET_RAW]
    security_opt: ["no-new-privileges:true"]
    volumes:
      - export:/keyweir:ro
      # Docker would share these two with the sidecar, and let the workload write them.
      - ./resolv.conf:/etc/resolv.conf:ro
      - ./hosts:/etc/hosts:ro
    depends_on:
      keyweir:
        condition: service_healthy

volumes:
  export:
  state:
