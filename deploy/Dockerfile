# From the repository's root: docker build -f deploy/Dockerfile -t alertscore .
FROM python:3.11-slim AS build
COPY . /src
RUN python -m venv /opt/alertscore \
 && /opt/alertscore/bin/pip install --no-cache-dir -c /src/constraints.txt "/src[postgres]"

FROM python:3.11-slim
COPY --from=build /opt/alertscore /opt/alertscore
# Prometheus evaluates rules on snapshots, and promtool checks the tests that are exported.
COPY --from=prom/prometheus:v3.5.0 /bin/prometheus /bin/promtool /usr/local/bin/
RUN install -d -o 65532 -g 65532 /data
USER 65532:65532
WORKDIR /data
VOLUME /data
ENV PATH=/opt/alertscore/bin:$PATH ALERTSCORE_LISTEN=0.0.0.0:9877 XDG_CACHE_HOME=/data/cache
EXPOSE 9877
HEALTHCHECK --interval=30s --timeout=5s --start-period=30s \
  CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9877/-/ready')"]
ENTRYPOINT ["alertscore"]
CMD ["serve"]
