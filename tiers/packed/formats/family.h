// What follows from a format alone. Its own file adds the rest of its family.
#pragma once
#include "../plan/planner.h"

namespace {

template <class Format>
Family family_of(const char *name, int sums, double cost) {
    Family family = {name, sums};
    family.cost = cost, family.takes = ~0u;
    give_paths<Format>(family);
    family.native = dtypes_where([](int x) { return stored_as<typename Format::Element>(x); });
    family.mr = MR, family.nr = Format::WIDTH, family.group = Format::GROUP;
    family.lanes = Format::WIDTH / TILE_VECTORS;
    family.a_bytes = sizeof(typename Format::Element);
    family.b_bytes = Format::BYTES / Format::GROUP;
    if constexpr (!(Format::ID & (WEIGHTS | ROUNDED_WEIGHTS)))
        family.pack_rows = convert_rows<Format>, family.pack_slivers = convert_slivers<Format>;
    return family;
}

}  // namespace
