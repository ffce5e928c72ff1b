// The path under which schedules of release 0.1 find Architecture and Instruction.
#pragma once
#include "generators/backend/targets/architecture.h"
