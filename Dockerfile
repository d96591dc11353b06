FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY stream_nb stream_nb
RUN python -m venv /opt/stream-nb \
    && /opt/stream-nb/bin/pip install --no-cache-dir --constraint constraints.txt ".[registry]"

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home --home-dir /data stream-nb
COPY --from=build /opt/stream-nb /opt/stream-nb
COPY consumers/*.py deploy/sample_stream.py /opt/programs/
ENV PATH=/opt/stream-nb/bin:$PATH STREAM_NB_STATE_DIR=/data/state
USER 10001
WORKDIR /data
CMD ["stream-nb", "run"]
