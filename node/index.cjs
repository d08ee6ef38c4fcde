"use strict";

const { GatewayError } = require("./lib/native.cjs");
const { Registry } = require("./lib/registry.cjs");
const { Catalog } = require("./lib/relay.cjs");

module.exports = { Catalog, GatewayError, Registry };
