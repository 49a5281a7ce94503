FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml pins.txt README.md LICENSE ./
COPY dashboard dashboard
COPY handoffs handoffs
COPY rooms rooms
COPY static static
COPY templates templates
RUN python -m venv /opt/transom && /opt/transom/bin/pip install --no-cache-dir --constraint pins.txt .

FROM python:3.11-slim
RUN useradd --uid 10001 --no-create-home transom && install -d -o transom -m 700 /data
COPY --from=build /opt/transom /opt/transom
ENV PATH=/opt/transom/bin:$PATH TRANSOM_DATA_DIR=/data PYTHONUNBUFFERED=1 MALLOC_ARENA_MAX=2
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
CMD ["transom", "serve", "--host", "0.0.0.0", "--port", "8000"]
