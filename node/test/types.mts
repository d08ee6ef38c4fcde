// The published types are those of the source. `tsc` fails if they part.

import type * as published from "gateway-install";
import { Executors, Lease } from "../lib/executors.cjs";
import { Generation } from "../lib/generation.cjs";
import { Registry } from "../lib/registry.cjs";

type Executors = InstanceType<typeof Executors>;
type Generation = InstanceType<typeof Generation>;
type Lease = InstanceType<typeof Lease>;
type Registry = InstanceType<typeof Registry>;

type Fits<Source extends Published, Published> = Source;
type Named<T> = { [Key in keyof T as Key extends string ? Key : never]: T[Key] };

export type Checks = [
  Fits<Named<Generation>, Named<published.Generation>>,
  Fits<Named<Lease>, Named<published.Lease>>,
  Fits<Pick<Executors, "close">, Pick<published.Executors, "close">>,
  Fits<Pick<Registry, "peek" | "live">, Pick<published.Registry, "peek" | "live">>,
  Fits<Parameters<Registry["acquire"]>, Parameters<published.Registry["acquire"]>>,
  Fits<Parameters<Registry["share"]>, Parameters<published.Registry["share"]>>,
];
