name: team
store: postgresql://hub:${POSTGRES_PASSWORD}@db/hub
secret: ${HUB_SECRET}

mcpServers:
  calculator: {builtin: calculator}

profiles:
  admin: {admin: true}

auth:
  url: http://127.0.0.1:8000/mcp
  tokens:
    admin: {token: "${ADMIN_TOKEN}", profile: admin}
