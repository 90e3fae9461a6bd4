FROM node:22-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
# Packing builds, and selects the same files as a release.
RUN npm pack --pack-destination /tmp \
  && mkdir /release \
  && tar -xzf /tmp/ripen-*.tgz -C /release --strip-components=1 \
  && npm prune --omit=dev --ignore-scripts
# As in --build-arg PACKAGES=aws-msk-iam-sasl-signer-js. Kept apart, so that npm leaves Ripen's own as they are.
ARG PACKAGES=
RUN mkdir -p /extra/node_modules \
  && if [ -n "$PACKAGES" ]; then npm install --prefix /extra --ignore-scripts $PACKAGES; fi

FROM node:22-slim
ENV NODE_ENV=production
WORKDIR /app
COPY --from=build /app/node_modules node_modules
COPY --from=build /extra/node_modules /node_modules
COPY --from=build /release .
RUN ln -s /app/dist/cli/main.js /usr/local/bin/ripen
USER node
ENTRYPOINT ["ripen"]
CMD ["serve"]
