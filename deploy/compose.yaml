# Two replicas behind nginx, with Postgres. Put HUB_SECRET, ADMIN_TOKEN and POSTGRES_PASSWORD in a .env beside this file.
x-hub: &hub
  build: ..
  env_file: .env
  volumes: ["./hub.yaml:/config/hub.yaml:ro"]
  stop_grace_period: 40s
  depends_on:
    db: {condition: service_healthy}

services:
  hub1: *hub
  hub2: *hub
  db:
    image: postgres:18
    environment: {POSTGRES_USER: hub, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD}"}
    volumes: ["db:/var/lib/postgresql"]
    healthcheck: {test: [CMD, pg_isready, -U, hub], interval: 2s}
  proxy:
    image: nginx:stable
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["./nginx.conf:/etc/nginx/nginx.conf:ro"]
    depends_on: [hub1, hub2]

volumes:
  db:
