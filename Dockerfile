# The roost server. docs/operators/install.md says what each way of running it needs.
ARG BASE=debian:trixie-slim

FROM ${BASE} AS system
# A sandbox has the programs that this image has. Name more here, such as "chromium gcc make".
ARG PACKAGES=""
COPY scripts /tmp/scripts
RUN apt-get -qq update \
    && DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends \
        $(sed 's/#.*//' /tmp/scripts/packages.txt /tmp/scripts/packages-vm.txt) \
        less nano openssh-client procps python3-venv tini ${PACKAGES} >/dev/null \
    && rm -rf /tmp/scripts /var/lib/apt/lists/* /var/cache/apt/archives/*.deb

FROM system AS build
RUN apt-get -qq update \
    && DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends nodejs npm >/dev/null
ARG EXTRAS=browser,mcp,postgres,s3
COPY . /src
RUN python3 -m venv /opt/venv \
    && /opt/venv/bin/pip install -q --no-cache-dir -c /src/requirements.lock "/src[${EXTRAS}]" \
    && sh /src/scripts/install-newer /opt/venv \
    && chmod -R a+rX /opt/venv

FROM system
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    LANG=C.UTF-8 \
    ROOST_STATE_DIR=/var/lib/roost/state \
    ROOST_CACHE_DIR=/var/lib/roost/cache \
    ROOST_KEEP_SANDBOXES=false \
    ROOST_LISTEN=0.0.0.0:7700
VOLUME /var/lib/roost
# The gateway, SSH, and previews.
EXPOSE 7700 7722 7800-7999
# The first start on a VM driver builds the machines' image.
HEALTHCHECK --interval=30s --timeout=10s --start-period=15m \
    CMD for scheme in http https; do \
            curl -fsk --noproxy '*' "$scheme://127.0.0.1:${ROOST_LISTEN##*:}/healthz" && exit 0; \
        done; exit 1
ENTRYPOINT ["tini", "--", "roost"]
CMD ["up"]
