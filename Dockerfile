# GitHub builds this for every job, with no cache. The base must be Debian with Python 3.11+ and pip.
ARG BASE=python:3.13-slim

# This stage is built while the next one fetches git.
FROM ${BASE} AS environments
COPY runtime /opt/fairgate/runtime
# The second environment is the agents'. They run as the workspace's owner, who is not known yet.
RUN sh /opt/fairgate/runtime/install python3 /opt/fairgate \
    && python3 -m venv --without-pip --system-site-packages /opt/agent/venv \
    && install /opt/fairgate/runtime/pip /opt/agent/venv/bin/pip \
    && ln -s pip /opt/agent/venv/bin/pip3 \
    && chmod -R a+rwX /opt/agent

FROM ${BASE}
# Unpacked and not installed, to leave out Perl, the manuals and git's servers.
RUN cd /tmp \
    && apt="apt-get -o Dir::Cache::pkgcache=/tmp/apt.bin -o APT::Sandbox::User=root" \
    && $apt -qq update \
    && $apt --simulate --no-install-recommends install git tini \
        | awk '$1 == "Inst" && $2 !~ /perl|gdbm|git-man/ { print $2 }' \
        | xargs $apt -qq download \
    && for package in *.deb; do \
        dpkg-deb --fsys-tarfile "$package" | tar --extract --directory=/ --keep-directory-symlink \
            --exclude=./usr/share/doc --exclude=./usr/share/locale --exclude=scalar \
            --exclude=git-daemon --exclude=git-http-backend --exclude=git-http-push \
            --exclude=git-imap-send --exclude=git-shell --exclude=tini-static || exit; \
    done \
    && rm -rf apt.bin ./*.deb /var/lib/apt/lists/* \
    && ln -s /opt/fairgate/bin/uv /opt/fairgate/bin/uvx /usr/local/bin \
    && git --version
COPY --from=environments /opt /opt
COPY src /opt/fairgate/src

ENV FAIRGATE_CONTAINER=1 FAIRGATE_PYTHON=/opt/agent/venv/bin/python
# No shell, which would drop INPUT_GITHUB-TOKEN. With -I, the checkout cannot shadow a module.
ENTRYPOINT ["/usr/bin/tini", "-s", "--", "/opt/fairgate/venv/bin/python", "-I", "-m", "fairgate"]
CMD ["action"]
