export default function setup() {
  const registryUrl = process.env.RIPEN_TEST_REGISTRY_URL || process.env.SCHEMA_REGISTRY_URL;
  if (registryUrl) process.env.RIPEN_TEST_REGISTRY_URL = registryUrl;
  delete process.env.SCHEMA_REGISTRY_URL;
}
