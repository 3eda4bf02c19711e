#pragma once

#define MAYFLY_VERSION "0.2.0"
