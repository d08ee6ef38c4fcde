export { Catalog, GatewayError, Registry } from "./index.cjs";
