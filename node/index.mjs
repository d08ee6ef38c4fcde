export { GatewayError, Registry } from "./index.cjs";
