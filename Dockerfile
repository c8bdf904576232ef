FROM python:3.13-slim
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY requisite_hub requisite_hub
COPY servers servers
RUN pip install --no-cache-dir -c constraints.txt . && useradd --create-home hub
USER hub
WORKDIR /home/hub
EXPOSE 8000
CMD ["requisite-hub", "serve", "--http", "--host", "0.0.0.0", "--config", "/config/hub.yaml"]
