# Any image with Node 26 or later and npm will do as the base.
ARG BASE=node:26-slim

FROM ${BASE} AS build
WORKDIR /build
# An installed package has no lock file.
COPY package*.json ./
RUN npm install --ignore-scripts --no-audit --no-fund
COPY routes.yaml tsconfig.json ./
COPY docs/runbook.md docs/
COPY scripts scripts
COPY src src
RUN npm run build && npm prune --omit=dev --ignore-scripts --no-audit --no-fund

FROM ${BASE}
COPY --from=build /build/package.json /app/
COPY --from=build /build/node_modules /app/node_modules
COPY --from=build /build/dist /app/dist
# Mount a folder with your own routes.yaml here. A mount of the file alone would miss editors' renames.
COPY routes.yaml /etc/render-router/
WORKDIR /etc/render-router
# The index of jobs. With no volume here, it is kept in memory.
ENV XDG_CACHE_HOME=/var/cache
RUN install -d -o 10001 -g 10001 /var/cache/render-router
USER 10001:10001
EXPOSE 9464
HEALTHCHECK --interval=10s --timeout=3s --start-period=10s \
  CMD ["node", "-e", "fetch('http://127.0.0.1:9464/readyz').then((r) => process.exit(r.ok ? 0 : 1), () => process.exit(1))"]
# Node is process 1 and handles SIGTERM and SIGHUP itself.
ENTRYPOINT ["node", "/app/dist/cli.cjs"]
CMD ["serve", "--http", "0.0.0.0:9464"]
