# BUILD_IMAGE needs Go, a shell and /etc/ssl/certs/ca-certificates.crt.
ARG BUILD_IMAGE=golang:1.26.8
ARG BASE_IMAGE=scratch

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=${VERSION}" -o /out/usr/local/bin/ ./cmd/stateproxy \
    && mkdir /empty

# The token vocabulary, the bundled skills and the console are inside the binary.
FROM ${BASE_IMAGE}
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /out/ /
COPY --from=build --chown=65532:65532 /empty /data
# A number, because Kubernetes cannot check that a name is not root.
USER 65532:65532
ENV PATH=/usr/local/bin STATEPROXY_LISTEN=:8484 XDG_STATE_HOME=/data
# The default SQLite store is all that the proxy writes.
VOLUME /data
EXPOSE 8484 8485
ENTRYPOINT ["/usr/local/bin/stateproxy"]
CMD ["serve"]
