// Checks the promises of opt/optimize.h that the verifier does not know about.
#pragma once

#include "ir/ir.h"

// Fails the module's arena at the first node that breaks one.
void require_core_form(const rp_module *module);
